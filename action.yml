name: Check Celln policies
description: Lints and tests a folder of policies, and reports whether a pull request allows more than its base.
inputs:
  path:
    description: The folder of manifests.
    default: policies
  dialect:
    description: The rules of your cluster, which are `contract-v1` or `sympozium-0.12`.
    default: contract-v1
  component-sha256:
    description: The digest of the rules that your cluster runs. The job fails if this action has other rules.
    default: ""
  strict:
    description: Whether a warning from `lint` fails the job.
    default: "true"
  allow-wider:
    description: Whether an edit that allows more may pass.
    default: "false"
outputs:
  change:
    description: For a pull request, `equal`, `narrower`, `wider` or `mixed`.
    value: ${{ steps.check.outputs.change }}
runs:
  using: composite
  steps:
    # Inputs reach the scripts as variables, so that their text is never run as code.
    - run: '"$GITHUB_ACTION_PATH/scripts/action-install"'
      shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        REFERENCE: ${{ github.action_ref }}
    - id: check
      run: '"$GITHUB_ACTION_PATH/scripts/action-check"'
      shell: bash
      env:
        FOLDER: ${{ inputs.path }}
        DIALECT: ${{ inputs.dialect }}
        COMPONENT_SHA256: ${{ inputs.component-sha256 }}
        STRICT: ${{ inputs.strict }}
        ALLOW_WIDER: ${{ inputs.allow-wider }}
        BASE: ${{ github.event.pull_request.base.sha }}
