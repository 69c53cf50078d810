# `uv run --group dev mkdocs serve` shows the manual, and `mkdocs build` writes it to site/. Any dead link fails the build.
site_name: Skill Console
strict: true
use_directory_urls: false # so that the built pages open from a folder too
theme:
  name: mkdocs
  color_mode: auto
  nav_style: dark
  highlightjs: false # it would be fetched from a CDN
markdown_extensions:
  - toc:
      slugify: !!python/name:markdown.extensions.toc.slugify_unicode
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial:
      - English: tutorial.md
      - 简体中文: tutorial.zh-CN.md
  - Guides:
      - guides/bring-your-tools.md
      - guides/write-a-skill.md
      - guides/test-a-skill.md
      - guides/publish.md
      - guides/connect-an-agent.md
      - guides/release.md
      - guides/approvals.md
      - guides/monitor.md
      - guides/alerts.md
      - guides/import-calls.md
      - guides/workflows.md
      - guides/routing.md
      - guides/dispatcher.md
      - guides/access.md
      - guides/teams.md
      - guides/sign-in.md
      - guides/pipeline.md
      - guides/second-person.md
      - guides/configuration.md
      - guides/deploy.md
      - guides/backups.md
  - Reference:
      - reference/skill-format.md
      - reference/python-functions.md
      - reference/http-skills.md
      - reference/mcp-servers.md
      - reference/sandbox.md
      - reference/checks.md
      - reference/workflows.md
      - reference/calls.md
      - reference/agents.md
      - reference/mcp.md
      - reference/logs.md
      - reference/health.md
      - reference/commands.md
      - reference/settings.md
      - reference/routes.md
      - reference/limits.md
  - Explanation:
      - explanation/verdict.md
      - explanation/wrong-answers.md
      - explanation/search.md
      - architecture.md
  - Measurements: speed.md
