# What the platform publishes. Publishing grants nothing: a policy must also list each entry.
# The hashes and the publisher key are placeholders. Replace them with your builds' own.

# The harness that runs the model's tool loop inside a microVM.
apiVersion: sympozium.ai/v1alpha1
kind: CellnRuntimeProfile
metadata:
  name: tool-loop
spec:
  revision: r1
  lifecycles: [disposable-one-shot, enduring]
  limits:
    timeoutMillis: 300000
    memoryBytes: 268435456
    taskBytes: 2048
    outputBytes: 65536
    workspace: none
  json:
    maxTurns: 4 # model calls in one pass of the loop
    maxCalls: 12 # tool calls in one pass
  contractVersion: celln.json-tools/v1
  lane: agent
  platform: linux/amd64
  entryPoint: /bin/tool-loop
  publisherKey: "85f4e427a600ce828df2506f003dd2aea8c9f1015e0d0d5e94f6687b7e391ff0"
  executable: {hash: "blake3:e2c0886522081d91e5b8c293940b97f7f03abb063cb2cd65af368237b64ca24d"}
  closure: {hash: "blake3:38d80d669ca633af24f7058a5ec3e6e2977cf9be18cb26cefbae985fa15caf2f"}
  mote: {hash: "blake3:990c5f95a78fc8a6c6f73a20c110fb89a16373db81486ed58e7906ba915178e1"}
---
# A pure tool. Only this sort can be used by a run without a model.
apiVersion: sympozium.ai/v1alpha1
kind: ClusterCellnTool
metadata:
  name: word-count
spec:
  revision: r1
  description: Counts the words in a text
  supportOwner: platform
  limits:
    timeoutMillis: 5000
    memoryBytes: 33554432
    argumentBytes: 8192
    outputBytes: 16384
    workspace: none
    effects: none
  invocationABI: celln.json-stdio/v1
  lane: tool
  platform: linux/amd64
  entryPoint: /bin/word-count
  publisherKey: "85f4e427a600ce828df2506f003dd2aea8c9f1015e0d0d5e94f6687b7e391ff0"
  executable: {hash: "blake3:7b91e9a372f15c93b729661e04888e5fe25aec88198160614344010edd5c4396"}
  closure: {hash: "blake3:ebe47229cba910165635dda6d0e8c84a50c4244b6e5f66992d2f7054c76152a3"}
  argumentsSchema: {hash: "blake3:6317779fd64b2fc82be42c8a33cf562d1898c0e9d332e3e995125f886a1494f6"}
  resultSchema: {hash: "blake3:285ef36334590f2936b2c3b44913c05e342ac0131d727ab2dca50c85ba71d4cc"}
---
# The host fetches for this tool, with no credentials, from the hosts that every list allows.
apiVersion: sympozium.ai/v1alpha1
kind: ClusterCellnTool
metadata:
  name: web-fetch
spec:
  revision: r1
  description: Fetches a page over HTTPS
  supportOwner: platform
  limits:
    timeoutMillis: 20000
    memoryBytes: 67108864
    argumentBytes: 8192
    outputBytes: 16384
    workspace: none
    effects: external-side-effects
    https:
      allowHosts: [docs.example.com, status.example.com, wiki.example.com]
      maxRequests: 8
      maxResponseBytes: 4096
      timeoutMillis: 10000
  invocationABI: celln.json-stdio/v1
  lane: tool
  platform: linux/amd64
  entryPoint: /https-fetch
  publisherKey: "85f4e427a600ce828df2506f003dd2aea8c9f1015e0d0d5e94f6687b7e391ff0"
  executable: {hash: "blake3:454fffdb2125aad2eab6a1f6e68f4d918670f83ef232d3d31c971ad96fe36eab"}
  closure: {hash: "blake3:572b9e039138dcd1efa5c74debf751af5e81fc6c1e9643f329ed6b5c6f29c5eb"}
  argumentsSchema: {hash: "blake3:1f5490c3def557f993681277651e2b566b9323dd0084bf70fe4040ef866983c9"}
  resultSchema: {hash: "blake3:80b16798a69ea6c633698858f18fdcca5c45376ac6b6c86843ec8f1f30eee5ef"}
---
# The host keeps this tool's files, which belong to the run and end with it.
apiVersion: sympozium.ai/v1alpha1
kind: ClusterCellnTool
metadata:
  name: save-note
spec:
  revision: r1
  description: Writes a note for later turns
  supportOwner: platform
  limits:
    timeoutMillis: 5000
    memoryBytes: 33554432
    argumentBytes: 8192
    outputBytes: 16384
    workspace: none
    effects: external-side-effects
    artifacts:
      operation: write
      maxOperations: 32
      maxFiles: 64
      maxFileBytes: 4096
      maxTotalBytes: 131072
  invocationABI: celln.json-stdio/v1
  lane: tool
  platform: linux/amd64
  entryPoint: /bin/save-note
  publisherKey: "85f4e427a600ce828df2506f003dd2aea8c9f1015e0d0d5e94f6687b7e391ff0"
  executable: {hash: "blake3:6fdb2d5bba0f3ba42b1a7bfd7d927359319a90f0073a2b7d294ca9226b737ede"}
  closure: {hash: "blake3:514ba64e1dab7255eb0ecc493956a917fcea9d7caf58602c362586a3013c1d4c"}
  argumentsSchema: {hash: "blake3:dc8c3725f216b77e73c086b980de6726f3a9e3450cea3ad6baebf4c6bb5915a2"}
  resultSchema: {hash: "blake3:1fafa6851ad4a11101895a9df697b066ea5edb60d5c40ca55e21a51abc0a8704"}
