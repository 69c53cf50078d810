// The texts that people read in a page: the open one, or one that is given as HTML.
(html) => {
  const root = html ? new DOMParser().parseFromString(html, "text/html") : document;
  const verbatim = "script, style, code, pre, kbd, samp, textarea, .mono, .diff, .ace_content, [translate=no]";
  const read = /^(title|placeholder|alt|label|aria-(label|roledescription|valuetext|description))$/;
  const forPrograms = /^data-(figure|copy|href|url|key|library)$/;
  const texts = [];
  const visit = (element) => {
    for (const { name, value } of element.attributes ?? []) {
      // Scripts take their sentences from data attributes.
      const forScripts = name.startsWith("data-") && !forPrograms.test(name) && /^[A-Z][a-z]* [a-z]/.test(value);
      const isExample = name === "placeholder" && element.matches(".mono");
      if ((read.test(name) && !isExample) || forScripts) texts.push(value);
    }
    if (element.matches?.(verbatim)) return;
    for (const child of (element.content instanceof DocumentFragment ? element.content : element).childNodes) {
      if (child.nodeType === Node.TEXT_NODE) texts.push(child.data);
      else if (child.nodeType === Node.ELEMENT_NODE) visit(child);
    }
  };
  visit(root.documentElement);
  return [...new Set(texts.map((text) => text.replace(/\s+/g, " ").trim()))].filter((text) => /[A-Za-z]{2}/.test(text));
}
