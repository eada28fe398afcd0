{{- if .Values.tls.secretName }}
{{- if .Values.tls.issuerRef }}
{{- fail "tls.secretName takes the place of cert-manager: remove it, or tls.issuerRef." }}
{{- else if not .Values.tls.caBundle }}
{{- fail "tls.secretName needs the CA that signed its certificate: pass --set-file tls.caBundle=ca.pem." }}
{{- end }}
{{- else }}
{{- if and .Values.tls.caBundle (not .Values.tls.issuerRef) }}
{{- fail "tls.caBundle is the CA of your own issuer or Secret: set tls.issuerRef too, or tls.secretName, or remove it." }}
{{- end }}
{{- if not .Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kube-vip-balancer-self-signed
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kube-vip-balancer-ca
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
spec:
  isCA: true
  commonName: kube-vip-balancer-ca
  secretName: kube-vip-balancer-ca
  duration: 87600h
  # Renewing a CA does not renew what it signed. With the same key, those certificates stay valid.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: kube-vip-balancer-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kube-vip-balancer-ca
  namespace: {{ .Release.Namespace | quote }}
  {{- include "marks" . | nindent 2 }}
spec:
  ca: {secretName: kube-vip-balancer-ca}
---
{{- end }}
{{ include "servingCertificate" (dict "root" . "name" "webhook" "secret" (include "tlsSecret" .) "dnsName" (include "tlsServerName" .)) }}
{{- if include "verifiesMetrics" . }}
---
{{ include "servingCertificate" (dict "root" . "name" "companions" "secret" (include "companionTLSSecret" .) "dnsName" (include "companionTLSServerName" .)) }}
{{- end }}
{{- end }}
{{- with .Values.tls.caBundle }}
---
# For cert-manager's injector, and for Prometheus.
apiVersion: v1
kind: Secret
metadata:
  name: kube-vip-balancer-ca-bundle
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "marksWith" (dict "root" $ "annotations" (dict "cert-manager.io/allow-direct-injection" "true")) | nindent 2 }}
data:
  ca.crt: {{ b64enc . }}
{{- end }}
