{{- /* templates/secret.yaml as it was first released. */}}
{{- if not .Values.credentials.existingSecret }}
{{- $name := include "tunefleet.name" . }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "tunefleet.labels" . | nindent 4 }}
  annotations:
    # The volumes outlive the release, and RabbitMQ's remembers its first password.
    helm.sh/resource-policy: keep
data:
  {{- range $key := list "token" "rabbitmq-password" "redis-password" }}
  {{ $key }}: {{ get $stored $key | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
