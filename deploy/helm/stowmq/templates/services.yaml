apiVersion: v1
kind: Service
metadata:
  {{- include "stowmq.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "stowmq.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "stowmq.clientPorts" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stowmq.metadata" (list . "-nodes") | nindent 2 }}
spec:
  clusterIP: None
  # A node becomes ready only after it has found the others by these names.
  publishNotReadyAddresses: true
  selector:
    {{- include "stowmq.selector" . | nindent 4 }}
  ports:
    - {name: cluster, port: 25672}
