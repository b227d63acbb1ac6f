apiVersion: v1
kind: Service
metadata:
  name: {{ include "unstale.name" . }}
  labels: {{- include "unstale.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "unstale.labels" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - {name: api, port: 8080, targetPort: api}
