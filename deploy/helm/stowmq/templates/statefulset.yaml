{{- $name := include "stowmq.name" . -}}
{{- $isCluster := gt (int .Values.replicas) 1 -}}
{{- $definitions := include "stowmq.definitionsSecret" . -}}
{{- $secrets := dict "configuration" (print $name "-configuration") -}}
{{- if $isCluster }}{{ $_ := set $secrets "cluster" (.Values.cluster.existingSecret | default (print $name "-cluster")) }}{{ end -}}
{{- with $definitions }}{{ $_ := set $secrets "definitions" . }}{{ end -}}
{{- with .Values.tls.existingSecret }}{{ $_ := set $secrets "tls" . }}{{ end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "stowmq.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  # No node is ready without a majority, so none may wait for another to be ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "stowmq.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "stowmq.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # Both are read only at a start.
        checksum/configuration: {{ print .Values.configuration .Values.definitions.json | sha256sum | quote }}
        {{- if .Values.metrics.annotations }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "15692"
        prometheus.io/path: /metrics
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "stowmq.pod" . | nindent 6 }}
      # The wait for the quorum, 25 s for the drain, and the rest to close the data.
      terminationGracePeriodSeconds: {{ add .Values.quorumWaitSeconds 60 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $isCluster }}
      {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "stowmq.selector" . | fromYaml)) }}
      affinity:
        podAntiAffinity:
          {{- if eq .Values.cluster.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            {{- list $apart | toYaml | nindent 12 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- list (dict "weight" 100 "podAffinityTerm" $apart) | toYaml | nindent 12 }}
          {{- end }}
      {{- end }}
      containers:
        - name: stowmq
          {{- include "stowmq.container" . | nindent 10 }}
          {{- if .Values.rescue }}
          command: [/bin/sh, -c, "trap 'exit 0' TERM; while sleep 1; do :; done"]
          {{- else }}
          command: [stowmq, serve]
          args:
            - --config=/etc/stowmq/configuration
            - --node-name=$(POD_NAME)
            - --amqp-addr={{ .Values.tls.only | ternary "none" ":5672" }}
            - --http-addr={{ .Values.tls.only | ternary "none" ":15672" }}
            - --metrics-addr=:15692
            {{- if $isCluster }}
            - --peers={{ include "stowmq.peers" . }}
            - --cluster-addr=:25672
            - --cluster-secret-file=/etc/stowmq/cluster/secret
            # Two empty volumes must not found a second cluster while the pod with the data is away.
            - --set=cluster_founders=all
            {{- else }}
            - --peers=none
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --amqps-addr=:5671
            - --https-addr=:15671
            - --tls-cert=/etc/stowmq/tls/tls.crt
            - --tls-key=/etc/stowmq/tls/tls.key
            {{- end }}
            {{- if $definitions }}
            - --load-definitions=/etc/stowmq/definitions/definitions.json
            {{- end }}
          {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # Below the volume's root, which belongs to root and may hold lost+found.
            - name: STOWMQ_DATA_DIR
              value: /var/lib/rabbitmq/stowmq
            {{- if not $definitions }}
            {{- include "stowmq.loginEnv" (list . "RABBITMQ_DEFAULT_USER" "RABBITMQ_DEFAULT_PASS") | nindent 12 }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $port, $number := include "stowmq.clientPorts" . | fromYaml }}
            - {name: {{ $port }}, containerPort: {{ $number }}}
            {{- end }}
            - {name: metrics, containerPort: 15692}
            {{- if $isCluster }}
            - {name: cluster, containerPort: 25672}
            {{- end }}
          {{- if not .Values.rescue }}
          # This port keeps no idle connection, so neither scrapers nor users of the API crowd the probes out.
          # It answers from before the recovery begins, so there is no probe for the start.
          livenessProbe:
            httpGet: {path: /health/live, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health/ready, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          lifecycle:
            preStop:
              exec:
                # Kubernetes stops the pod whatever this returns, so the drain follows even a wait that has failed.
                command:
                  - /bin/sh
                  - -c
                  - stowmq ctl await_online_quorum_plus_one --timeout {{ int .Values.quorumWaitSeconds }}; stowmq ctl drain --timeout 25
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rabbitmq}
            {{- range $volume, $_ := $secrets }}
            - {name: {{ $volume }}, mountPath: /etc/stowmq/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- range $volume, $secret := $secrets }}
        - name: {{ $volume }}
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        {{- include "stowmq.claim" .Values.persistence | nindent 8 }}
