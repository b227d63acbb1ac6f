version: "2"
run:
  build-tags: [extras]
  allow-parallel-runners: true
linters:
  enable: [bodyclose, copyloopvar, errorlint, misspell, nolintlint, revive, rowserrcheck, unconvert, unparam, usestdlibvars]
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: var-naming
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/unstale/unstale]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
