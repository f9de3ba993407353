{{- /* A Secret, since a configuration may hold passwords. */ -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "stowmq.metadata" (list . "-configuration") | nindent 2 }}
data:
  10-chart.conf: {{ printf "cluster_name = %s\n" (include "stowmq.name" .) | b64enc | quote }}
  20-values.conf: {{ .Values.configuration | b64enc | quote }}
