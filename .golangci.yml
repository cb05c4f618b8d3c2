version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - unconvert
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
