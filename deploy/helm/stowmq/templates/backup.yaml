{{- if .Values.backup.enabled -}}
{{- $name := include "stowmq.name" . -}}
{{- $host := print $name "." (include "stowmq.domain" .) -}}
{{- if not (include "stowmq.authSecret" .) -}}
{{- fail "backups need the login of an administrator from the definitions: set auth.existingSecret, or auth.username and auth.password" -}}
{{- end -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "stowmq.metadata" (list . "-backup") | nindent 2 }}
spec:
  schedule: {{ .Values.backup.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: {{ int .Values.backup.timeoutSeconds }}
      template:
        metadata:
          labels:
            {{- include "stowmq.labels" . | nindent 12 }}
            app.kubernetes.io/component: backup
        spec:
          {{- include "stowmq.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: backup
              {{- include "stowmq.container" . | nindent 14 }}
              command:
                - /bin/sh
                - -ec
                # Old backups go only after a new one has been verified and synced.
                - |
                  cd /backups
                  rm -f {{ $name }}-*.zst.*.tmp # of a job that was killed
                  stowmq ctl backup --url "$BROKER_URL" "{{ $name }}-$(date -u +%Y%m%dT%H%M%SZ).zst"
                  set -- {{ $name }}-????????T??????Z.zst
                  while [ $# -gt {{ int .Values.backup.keep }} ]; do rm "$1"; shift; done
              env:
                - name: BROKER_URL
                  value: {{ .Values.tls.only | ternary (printf "https://%s:15671" $host) (printf "http://%s:15672" $host) }}
                {{- include "stowmq.loginEnv" (list . "STOWMQ_USER" "STOWMQ_PASSWORD") | nindent 16 }}
                {{- if .Values.tls.only }}
                - name: SSL_CERT_FILE
                  value: /etc/stowmq/tls/ca.crt
                {{- end }}
              resources:
                {{- toYaml .Values.backup.resources | nindent 16 }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                {{- if .Values.tls.only }}
                - {name: tls, mountPath: /etc/stowmq/tls, readOnly: true}
                {{- end }}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: {{ .Values.backup.existingClaim | default (print $name "-backup") | quote }}}
            {{- if .Values.tls.only }}
            - name: tls
              secret:
                secretName: {{ .Values.tls.existingSecret | quote }}
                items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
{{- if not .Values.backup.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "stowmq.metadata" (list . "-backup") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- include "stowmq.claim" .Values.backup | nindent 2 }}
{{- end }}
{{- end }}
