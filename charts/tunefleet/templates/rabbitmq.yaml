{{- if not .Values.rabbitmq.existingSecret }}
{{ include "tunefleet.server" (list . "rabbitmq" 5672) }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: rabbitmq
          image: {{ quote .Values.rabbitmq.image }}
          # Kubernetes can make the cookie group-readable, and Erlang then refuses to start. A lone node can use a new one.
          args:
            - sh
            - -ec
            - |
              rm -f /var/lib/rabbitmq/.erlang.cookie
              printf '%s\n' 'log.console = true' 'log.file = false' \
                'vm_memory_high_watermark.absolute = {{ .Values.rabbitmq.memoryWatermark }}' >"$RABBITMQ_CONFIG_FILE"
              exec rabbitmq-server
          ports:
            - {name: rabbitmq, containerPort: 5672}
          env:
            - {name: RABBITMQ_CONFIG_FILE, value: /tmp/rabbitmq.conf}
            - {name: RABBITMQ_LOG_BASE, value: /tmp}
            - {name: RABBITMQ_NODENAME, value: rabbit@localhost}
            - {name: RABBITMQ_DEFAULT_USER, value: tunefleet}
            {{- include "tunefleet.secretVariable" (list "RABBITMQ_DEFAULT_PASS" (include "tunefleet.secretName" .) "rabbitmq-password") | nindent 12 }}
          # No liveness probe: a broker that is slow to answer is not helped by a restart.
          readinessProbe:
            tcpSocket: {port: rabbitmq}
            periodSeconds: 5
          resources: {{- toYaml .Values.rabbitmq.resources | nindent 12 }}
          {{- include "tunefleet.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rabbitmq}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
{{- end }}
