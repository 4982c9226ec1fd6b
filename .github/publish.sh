#!/bin/bash
# Pushes and signs what `cargo xtask dist` has built, with an SBOM for each image and the provenance.
# It is a script so that the job which may sign compiles nothing.
set -euo pipefail
shopt -s failglob

if (($# < 3)); then
  echo "usage: publish.sh DIST IMAGE_REPOSITORY CHART_REGISTRY [COSIGN_FLAG]..." >&2
  exit 2
fi
dist=$1 image=$2 charts=$3
shift 3
signing=(--yes "$@")

chart=("$dist"/gracecap-*.tgz)
version=$(helm show chart "${chart[0]}" | sed -n 's/^version: //p')

# Outside GitHub, the builder is the machine and the source is the checkout.
checkout=$(dirname "$0")/..
jq --null-input \
  --arg repository "${GITHUB_SERVER_URL:-file:/}/${GITHUB_REPOSITORY:-$(realpath "$checkout")}" \
  --arg commit "$(git -C "$checkout" rev-parse HEAD)" \
  --arg ref "${GITHUB_REF:-HEAD}" \
  --arg builder "${GITHUB_SERVER_URL:-local:/}/${GITHUB_WORKFLOW_REF:-$HOSTNAME}" \
  --arg run "${GITHUB_RUN_ID:-}" '{
    buildDefinition: {
      buildType: "\($repository)/blob/\($commit)/docs/contributing.md#releasing",
      externalParameters: {repository: $repository, ref: $ref},
      resolvedDependencies: [{uri: "git+\($repository)@\($ref)", digest: {gitCommit: $commit}}]
    },
    runDetails: {builder: {id: $builder}, metadata: {invocationId: $run}}
  }' >"$dist/provenance.json"

# Everything is signed by the digest that its push gave, since a tag can be moved meanwhile.
parts=()
for layout in "$dist"/image-*/; do
  architecture=$(basename "$layout" | cut -d- -f2)
  pushed=$(crane push "$layout" "$image:$version-$architecture")
  cosign attest "${signing[@]}" --type=cyclonedx --predicate="$dist/sbom-$architecture.cdx.json" "$pushed"
  parts+=(--manifest "$pushed")
done
index=$(crane index append "${parts[@]}" --tag "$image:$version")

transport=()
if [[ $charts == 127.0.0.1:* ]]; then transport=(--plain-http); fi
chart_digest=$(helm push "${transport[@]}" "${chart[0]}" "oci://$charts" 2>&1 | tee >(cat >&2) | sed -n 's/^Digest: //p')

for subject in "$index" "$charts/gracecap@$chart_digest"; do
  cosign sign "${signing[@]}" --recursive "$subject"
  cosign attest "${signing[@]}" --type=slsaprovenance1 --predicate="$dist/provenance.json" "$subject"
done
