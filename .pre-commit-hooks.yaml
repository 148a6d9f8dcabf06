# One file can change what another allows, so each hook checks a whole folder. Name yours in `args`.
- id: celln-authz-lint
  name: Find faults in Celln policies
  entry: celln-authz lint
  args: [policies]
  language: system
  pass_filenames: false
  files: \.(ya?ml|json)$|\.celln-authzignore$
- id: celln-authz-test
  name: Test Celln policies
  entry: celln-authz test
  args: [policies]
  language: system
  pass_filenames: false
  files: \.(ya?ml|json)$|\.celln-authzignore$
