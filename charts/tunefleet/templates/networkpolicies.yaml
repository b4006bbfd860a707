{{/* The start of a NetworkPolicy, up to its rules. Takes (list $ COMPONENT). */}}
{{- define "tunefleet.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tunefleet.name" (first .) }}-{{ last . }}
  labels: {{- include "tunefleet.labels" (first .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tunefleet.podLabels" . | nindent 6 }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $peers := dict }}
{{- range list "scheduler" "measurer" "rabbitmq" }}
{{- $_ := set $peers . (dict "podSelector" (dict "matchLabels" (include "tunefleet.podLabels" (list $ .) | fromYaml))) }}
{{- end }}
{{ include "tunefleet.policy" (list . "scheduler") }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7460}]
      from: {{- concat (list $peers.scheduler) $policy.clients $policy.scrapers | toYaml | nindent 8 }}
---
{{ include "tunefleet.policy" (list . "measurer") }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would let everyone in. */}}
  {{- with $policy.scrapers }}
  ingress:
    - ports: [{port: 7461}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if .Values.rabbitmq.existingSecret }}
    - ports: [{port: 5671}, {port: 5672}]
    {{- else }}
    - ports: [{port: 5672}]
      to: {{- list $peers.rabbitmq | toYaml | nindent 8 }}
    {{- end }}
    {{- with $policy.measurerEgress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- if not .Values.rabbitmq.existingSecret }}
---
{{ include "tunefleet.policy" (list . "rabbitmq") }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 5672}]
      from: {{- list $peers.scheduler $peers.measurer | toYaml | nindent 8 }}
{{- end }}
{{- if not .Values.redis.existingSecret }}
---
{{ include "tunefleet.policy" (list . "redis") }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from: {{- list $peers.scheduler | toYaml | nindent 8 }}
{{- end }}
{{- end }}
