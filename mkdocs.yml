# `make docs` builds the manual into site/. Any warning fails the build.
site_name: guard402
site_description: An agent-side guard for x402 payments
strict: true
use_directory_urls: false # So that site/index.html can be opened with no server.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: /tools/
not_in_nav: /examples/
hooks: [docs/tools/example_pages.py]

theme:
  name: material
  font: false # The theme's fonts come from Google, and the site loads nothing from elsewhere.
  features: [navigation.tabs, navigation.sections, content.code.copy]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [guard]
          options:
            extensions: [docs/tools/public_api.py]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            # Private names, pydantic's, and those that only our own modules share.
            filters: ["!^_", "!^model_", "!^(about|sign|sign_message|family|in_flow|NAME|CRITERIA)$"]

nav:
  - Home: index.md
  - Guides:
      - guides/first-payment.md
      - guides/refused.md
      - guides/paid-and-got-nothing.md
      - guides/gateway-service.md
      - guides/multi-tenant.md
      - guides/cron.md
      - guides/month-end.md
      - guides/upgrading.md
  - Reference:
      - Python:
          - reference/library.md
          - reference/api.md
          - reference/stacks.md
          - reference/testing.md
      - Any program:
          - reference/commands.md
          - reference/cli.md
          - reference/run.md
          - reference/gateway.md
          - reference/mcp.md
      - Setting limits:
          - reference/config.md
          - reference/policy.md
          - reference/agents.md
          - reference/fleet.md
          - reference/rules.md
          - reference/limits.md
      - Ways to pay:
          - reference/metered.md
          - reference/solana.md
          - reference/sign-in.md
          - reference/sellers.md
      - Watching the money:
          - reference/console.md
          - reference/spending.md
          - reference/alerts.md
          - reference/telemetry.md
          - reference/chain-status.md
          - reference/reconciliation.md
      - Judging a seller:
          - reference/preflight.md
          - reference/drift.md
          - reference/services.md
  - Explanation:
      - explanation/glossary.md
      - explanation/pay-once.md
      - explanation/threat-model.md
      - explanation/performance.md
      - explanation/architecture.md
      - explanation/contributing.md
