{{- $name := include "unstale.name" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
{{- $mounted := dict "tls" .Values.tlsSecret "files" .Values.filesSecret }}
{{- range $role, $settings := .Values.roles }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "unstale.labels" $ | nindent 4 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $settings) }}
  replicas: {{ $settings.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "unstale.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "unstale.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      annotations:
        checksum/config: {{ print (include "unstale.config" $) (toYaml $.Values.secrets) | sha256sum | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        prometheus.io/scheme: {{ lower $scheme }}
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: unstale
          image: {{ $.Values.image | quote }}
          args: [serve, --log-json, --role={{ $role }}]
          envFrom:
            - secretRef: {name: {{ $.Values.existingSecret | default $name | quote }}}
          ports:
            - {name: api, containerPort: 8080}
          # /readyz speaks for the whole deployment: it would take the API away just when it is needed.
          startupProbe: {httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}, timeoutSeconds: 3}
          livenessProbe: {httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}, timeoutSeconds: 3}
          resources: {{ toJson $settings.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/unstale/unstale.yaml, subPath: unstale.yaml, readOnly: true}
            - {name: data, mountPath: /var/lib/unstale}
            {{- range $volume, $secret := $mounted }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/unstale/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: data, emptyDir: {}}
        {{- range $volume, $secret := $mounted }}
        {{- if $secret }}
        - {name: {{ $volume }}, secret: {secretName: {{ $secret | quote }}}}
        {{- end }}
        {{- end }}
{{- end }}
