apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "unstale.name" . }}
  labels: {{- include "unstale.labels" . | nindent 4 }}
data:
  unstale.yaml: |
    {{- include "unstale.config" . | nindent 4 }}
