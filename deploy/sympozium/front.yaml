apiVersion: v1
kind: Service
metadata:
  name: celln-authz-front
  namespace: sympozium-system
spec:
  selector: {app.kubernetes.io/name: celln-authz-front}
  ports:
    - {name: https, port: 8443, targetPort: https}
---
# A node drain takes the replicas one at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: celln-authz-front
  namespace: sympozium-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: celln-authz-front}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: celln-authz-front
  namespace: sympozium-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: celln-authz-front}
  template:
    metadata:
      labels: {app.kubernetes.io/name: celln-authz-front}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: front
          image: celln-authz
          args: [serve, admission, --config, /etc/celln-authz/config/config.yaml]
          ports:
            - {name: https, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/celln-authz/config, readOnly: true}
            - {name: trust, mountPath: /etc/celln-authz/trust, readOnly: true}
            - {name: tls, mountPath: /etc/celln-authz/tls, readOnly: true}
            - {name: token, mountPath: /etc/celln-authz/token, readOnly: true}
            - {name: database, mountPath: /etc/celln-authz/database, readOnly: true}
      volumes:
        - name: config
          configMap: {name: celln-authz-front}
        - name: trust
          configMap: {name: celln-mediation-trust}
        - name: tls
          secret: {secretName: celln-authz-front-tls, defaultMode: 288} # 0440
        # Only the token is mounted, because this Secret also holds the signing key.
        - name: token
          secret:
            secretName: celln-mediation-controller
            defaultMode: 288
            items: [{key: receiver-token, path: receiver-token}]
        - name: database
          secret:
            secretName: sympozium-model-gateway-db
            defaultMode: 288
            items: [{key: database-url, path: database-url}]
