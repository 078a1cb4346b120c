name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 3 * * 1"

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm  # Ubuntu ships Chromium only as a snap
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run ${{ github.event_name == 'schedule' && 'test-all' || 'test' }}
