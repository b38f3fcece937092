version: "2"

run:
  build-tags: [integration, plugins]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, revive, unconvert]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, os.Remove, os.RemoveAll]
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `.*Close` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
