{{- if not .Values.existingSecret }}
{{- $_ := required "set existingSecret, or secrets.UNSTALE_TOKEN" .Values.secrets.UNSTALE_TOKEN }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "unstale.name" . }}
  labels: {{- include "unstale.labels" . | nindent 4 }}
stringData:
  {{- range $name, $value := .Values.secrets }}
  {{ $name }}: {{ $value | quote }}
  {{- end }}
{{- end }}
