apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: rescind-silo, app.kubernetes.io/instance: {{ .Release.Name | quote }} }
  policyTypes: [Ingress, Egress]
  ingress:
    {{- with .Values.network.metrics }}
    - {from: {{ toJson . }}, ports: [{port: 9464}]}
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range .Values.network.egress }}
    - {{ toJson . }}
    {{- end }}
