{{- if .Values.keda.enabled }}
{{- $keda := .Values.keda }}
{{- if not .Values.monitoring.podMonitor.enabled }}
{{- fail "KEDA reads the demand that the PodMonitor collects: set monitoring.podMonitor.enabled too" }}
{{- end }}
{{- range $poolName, $pool := include "tunefleet.pools" . | fromJson }}
{{- $name := printf "%s-pool-%s" (include "tunefleet.name" $) $poolName }}
{{- /* A task that is not yet bound has an empty class, and a replay has `any`. */}}
{{- $classes := ternary (printf "|any|%s" $pool.deviceClass) ".*" (not (empty $pool.deviceClass)) }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "tunefleet.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ int $pool.minReplicas }}
  maxReplicaCount: {{ int $pool.maxReplicas }}
  pollingInterval: {{ int $keda.pollingSeconds }}
  cooldownPeriod: {{ int $keda.cooldownSeconds }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "set keda.prometheus to the URL of the Prometheus that scrapes this release" $keda.prometheus | quote }}
        # Looking back a minute bridges a change of leader. `max by` keeps the old and new leaders from adding up.
        query: >-
          sum(max by (backend, device_class) (max_over_time(tunefleet_demand_rounds{job="{{ include "tunefleet.job" $ }}",
          backend=~"{{ join "|" $pool.backends }}", device_class=~"{{ $classes }}"}[1m])))
          or 0 * max(max_over_time(tunefleet_leader{job="{{ include "tunefleet.job" $ }}"}[1m]) == 1)
        # Only a scraped leader can say that there is no demand. An empty answer is an error, on which the pool keeps its size.
        ignoreNullValues: "false"
        threshold: "{{ int $pool.roundsPerPod }}"
        {{- with $keda.authentication.modes }}
        authModes: {{ quote . }}
        {{- end }}
      {{- with $keda.authentication.name }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}
