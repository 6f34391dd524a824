apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cotenant.metadata" . | nindent 2 }}
data:
  cotenant.conf: {{ quote .Values.config }}
