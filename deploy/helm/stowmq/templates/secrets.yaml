{{- /* The random ones outlast the release, as the volumes do that they belong with. */}}
{{- if and (include "stowmq.authSecret" .) (not .Values.auth.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "stowmq.metadata" (list . "-auth") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  username: {{ .Values.auth.username | b64enc | quote }}
  password: {{ .Values.auth.password | b64enc | default (include "stowmq.random" (list . "-auth" "password")) | quote }}
{{- end }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.cluster.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "stowmq.metadata" (list . "-cluster") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  secret: {{ include "stowmq.random" (list . "-cluster" "secret") | quote }}
{{- end }}
{{- with .Values.definitions.json }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "stowmq.metadata" (list $ "-definitions") | nindent 2 }}
data:
  definitions.json: {{ b64enc . | quote }}
{{- end }}
