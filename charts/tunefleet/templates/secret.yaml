{{- /*
A hook, and so no part of the release's manifest: `helm rollback` restores a manifest, and would undo a rotation.
It runs only where the stored Secret lacks something, and keeps the values that it has.
*/}}
{{- if not .Values.credentials.existingSecret }}
{{- $name := include "tunefleet.name" . }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $data := $stored.data | default dict }}
{{- /* Earlier charts had the Secret in their manifest. Without this annotation, an upgrade from one would delete it. */}}
{{- $isWhole := eq (dig "metadata" "annotations" "helm.sh/resource-policy" "" $stored) "keep" }}
{{- range $key := list "token" "rabbitmq-password" "redis-password" }}
{{- if not (get $data $key) }}{{ $isWhole = false }}{{ $_ := set $data $key (randAlphaNum 40 | b64enc) }}{{ end }}
{{- end }}
{{- if not $isWhole }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "tunefleet.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/resource-policy: keep
    # These let an earlier chart adopt it.
    meta.helm.sh/release-name: {{ quote .Release.Name }}
    meta.helm.sh/release-namespace: {{ quote .Release.Namespace }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
