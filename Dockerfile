# One image for both roles: `serve` by default, or `worker`. See docs/guides/deploy.md.
FROM python:3.12-slim-bookworm AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/skill-console UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --extra cluster --extra otel --no-install-project
COPY . .
RUN uv sync --frozen --extra cluster --extra otel --no-editable

FROM python:3.12-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home console \
    && install -d -o console -g console -m 700 /data
# Node and npm, for commands and for MCP servers that are npm packages.
COPY --from=node:22-bookworm-slim /usr/local/bin/node /usr/local/bin/node
COPY --from=node:22-bookworm-slim /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm && npm --version
COPY --from=build /opt/skill-console /opt/skill-console
ENV PATH=/opt/skill-console/bin:$PATH SKILL_CONSOLE_HOME=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/console
VOLUME /data
EXPOSE 8000
# tini reaps what skills leave behind. It signals only the console, so calls under way can finish.
ENTRYPOINT ["tini", "--", "skill-console"]
CMD ["serve", "--host", "0.0.0.0"]
