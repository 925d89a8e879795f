name: CI

on:
  push:
  schedule:
    - cron: '17 5 * * 1'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  pinned:
    name: The pinned versions
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # The scripts expect Debian and root. Without an init process, a process that a test has killed is never reaped.
    container:
      image: node:20-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
      # The checkout belongs to another user, and a test installs the package from it with git.
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run

  newest:
    name: The newest releases
    if: github.event_name != 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: node:current-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/install-servers
      - run: npm run test:newest
