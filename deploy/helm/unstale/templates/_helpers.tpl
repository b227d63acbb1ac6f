{{- define "unstale.name" -}}
{{ ternary .Release.Name (printf "%s-unstale" .Release.Name) (contains "unstale" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "unstale.labels" -}}
app.kubernetes.io/name: unstale
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "unstale.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $_ := required "set config.state.url: roles that run apart share their state" (dig "state" "url" "" $config) }}
{{- $_ = required "set config.temporal.address: the image has no Temporal server" (dig "temporal" "address" "" $config) }}
{{- $api := dict "listen" ":8080" "token" "${UNSTALE_TOKEN}" }}
{{- if .Values.tlsSecret }}
{{- $_ = set $api "tls" (dict "cert" "/etc/unstale/tls/tls.crt" "key" "/etc/unstale/tls/tls.key") }}
{{- end }}
{{- toYaml (mergeOverwrite $config (dict "api" $api "data_dir" "/var/lib/unstale")) }}
{{- end }}
