{{/* A CronJob's name may have 52 characters, and the longest suffix here is "-backup". */}}
{{- define "stowmq.name" -}}
{{- $name := contains "stowmq" .Release.Name | ternary .Release.Name (printf "%s-stowmq" .Release.Name) -}}
{{- if gt (len $name) 45 -}}
{{- fail (printf "the name %s is over 45 characters: choose a shorter one for the release" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "stowmq.labels" -}}
app.kubernetes.io/name: stowmq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* It leaves out the pods of the backups. */}}
{{- define "stowmq.selector" -}}
{{ include "stowmq.labels" . }}
app.kubernetes.io/component: broker
{{- end -}}

{{/* The metadata of an object. It takes the root and the suffix of the name. */}}
{{- define "stowmq.metadata" -}}
{{- $root := first . -}}
name: {{ include "stowmq.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "stowmq.labels" $root | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}

{{- define "stowmq.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.cluster.domain }}
{{- end -}}

{{- define "stowmq.peers" -}}
{{- $name := include "stowmq.name" . -}}
{{- range $i := until (int .Values.replicas) -}}
{{ if $i }},{{ end }}{{ $name }}-{{ $i }}={{ $name }}-{{ $i }}.{{ $name }}-nodes.{{ include "stowmq.domain" $ }}:25672
{{- end -}}
{{- end -}}

{{/* The ports for clients, as a map from name to number. */}}
{{- define "stowmq.clientPorts" -}}
{{- if and .Values.tls.only (not .Values.tls.existingSecret) -}}
{{- fail "tls.only needs tls.existingSecret" -}}
{{- end -}}
{{- if not .Values.tls.only }}
amqp: 5672
http: 15672
{{- end }}
{{- if .Values.tls.existingSecret }}
amqps: 5671
https: 15671
{{- end }}
{{- end -}}

{{/* The name of the Secret with the definitions, or nothing. */}}
{{- define "stowmq.definitionsSecret" -}}
{{- with .Values.definitions -}}
{{- if and .existingSecret .json -}}
{{- fail "give definitions.existingSecret or definitions.json, not both" -}}
{{- else if .json -}}
{{ include "stowmq.name" $ }}-definitions
{{- else -}}
{{ .existingSecret }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The name of the Secret with the login, or nothing: a random password would be of no user in the definitions. */}}
{{- define "stowmq.authSecret" -}}
{{- if .Values.auth.existingSecret -}}
{{ .Values.auth.existingSecret }}
{{- else if or .Values.auth.password (not (include "stowmq.definitionsSecret" .)) -}}
{{ include "stowmq.name" . }}-auth
{{- end -}}
{{- end -}}

{{/* A random value in base64, which an upgrade keeps. It takes the root, the Secret's suffix and the key. */}}
{{- define "stowmq.random" -}}
{{- $root := first . -}}
{{- $existing := lookup "v1" "Secret" $root.Release.Namespace (print (include "stowmq.name" $root) (index . 1)) -}}
{{- dig "data" (last .) (randAlphaNum 40 | b64enc) $existing -}}
{{- end -}}

{{/* Two variables with the login. It takes the root and their names. */}}
{{- define "stowmq.loginEnv" -}}
{{- $secret := include "stowmq.authSecret" (first .) -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ $secret | quote }}, key: username}
- name: {{ index . 2 }}
  valueFrom:
    secretKeyRef: {name: {{ $secret | quote }}, key: password}
{{- end -}}

{{/* What the pods of the broker and of the backups have alike. */}}
{{- define "stowmq.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "stowmq.container" -}}
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* The spec of a claim. It takes values with size and storageClass. */}}
{{- define "stowmq.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .storageClass }}
storageClassName: {{ . | quote }}
{{- end }}
resources:
  requests:
    storage: {{ .size | quote }}
{{- end -}}
