version: "2"

run:
  build-tags: [interop]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - durationcheck
    - errorlint
    - gosec
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
  settings:
    errcheck:
      exclude-functions:
        # A failed print to the terminal has nowhere left to be reported.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gosec:
      excludes:
        - G104 # errcheck reports the same, and knows the exceptions above
        - G204 # running the commands that the user configured is the product's job
        - G304 # so is opening the files that the user named
        - G702 # G204 again, found by taint analysis
        - G703 # G304 again, found by taint analysis
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A deferred Close or Remove tidies up after the result is decided.
      # A file that was written is closed in line, where its error is checked.
      - linters: [errcheck]
        source: '^\s*defer .*(\.Close|os\.Remove|os\.RemoveAll)\('

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
