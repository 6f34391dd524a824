{{- if .Values.metrics.podMonitor }}
{{- if not .Values.metrics.enabled }}
{{- fail "metrics.podMonitor needs metrics.enabled" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "cotenant.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "cotenant.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The labels pod and namespace are the tenant's, not the daemon's.
      honorLabels: true
{{- end }}
