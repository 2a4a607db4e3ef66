{{- /* What the schema could refuse only with a message that says less. */ -}}
{{- $problems := list }}
{{- if not (and .Values.image.repository .Values.image.tag) }}
{{- $problems = append $problems "set image.repository and image.tag: there is no public image, so build deploy/Dockerfile and push it" }}
{{- end }}
{{- if not .Values.existingSecret }}
{{- $problems = append $problems "set existingSecret to a Secret with the keys that values.yaml lists" }}
{{- end }}
{{- if not .Values.storageURL }}
{{- $problems = append $problems "set storageURL to a store that all replicas share, such as s3://BUCKET/PREFIX" }}
{{- end }}
{{- if hasPrefix "file:" .Values.storageURL }}
{{- range $role := without (include "stowage.roles" . | splitList " ") "shims" }}
{{- $mounted := false }}
{{- range concat $.Values.volumeMounts ((get $.Values.roles $role).volumeMounts | default list) }}
{{- $mounted = or $mounted (hasPrefix (printf "file://%s/" (clean .mountPath)) (printf "%s/" $.Values.storageURL)) }}
{{- end }}
{{- if not $mounted }}
{{- $problems = append $problems (printf "storageURL is on no volume of the role %s: add a shared one to volumes and volumeMounts" $role) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- $problems = append $problems "set ingress.host" }}
{{- end }}
{{- if and .Values.tls.caKey (not .Values.tls.existingSecret) }}
{{- $problems = append $problems "tls.caKey needs tls.existingSecret" }}
{{- end }}
{{- if and .Values.prometheusRule.enabled (not .Values.prometheusRule.runbookURL) }}
{{- $problems = append $problems "set prometheusRule.runbookURL to where docs/runbooks.md can be read" }}
{{- end }}
{{- $owners := dict
  "admin_token" "existingSecret" "encryption_key" "existingSecret" "shim_key" "existingSecret"
  "database_url" "existingSecret" "redis_url" "existingSecret" "oidc_client_secret" "existingSecret"
  "role" "topology" "backend_url" "topology" "listen" "service" "metrics_listen" "serviceMonitor"
  "storage_url" "storageURL" "external_url" "externalURL"
  "data_dir" "spool" "spool_dir" "spool" "spool_size" "spool"
  "shutdown_delay" "shutdown" "shutdown_timeout" "shutdown"
  "tls_cert_file" "tls" "tls_key_file" "tls" "backend_ca_file" "tls" }}
{{- range $key, $_ := .Values.settings }}
{{- with get $owners $key }}
{{- $problems = append $problems (printf "settings.%s is set by the chart: use %s" $key .) }}
{{- end }}
{{- end }}
{{- with $problems }}
{{- fail (printf "\n- %s" (join "\n- " .)) }}
{{- end }}
