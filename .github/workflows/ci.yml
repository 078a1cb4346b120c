name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # Ubuntu ships Chromium only as a snap
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
