#!/usr/bin/env bash
# Prints the chart as plain manifests. Its arguments go to `helm template`. After a change:
#   deploy/helm/render.sh > deploy/kubernetes/cotenant.yaml
set -euo pipefail

cat <<END
# Made by deploy/helm/render.sh from the chart beside it.
apiVersion: v1
kind: Namespace
metadata:
  name: cotenant-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
END
# Helm's versions differ in their empty lines.
helm template cotenant "$(dirname "$0")/cotenant" --namespace cotenant-system "$@" | sed '/^$/d'
