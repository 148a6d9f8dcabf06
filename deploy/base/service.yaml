apiVersion: v1
kind: ServiceAccount
metadata:
  name: service
---
apiVersion: v1
kind: Service
metadata:
  name: service
spec:
  ports:
    - {name: https, port: 443, targetPort: https}
---
# A node drain takes the replicas one at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: service
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: service}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: service
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    spec:
      serviceAccountName: service
      # A service serves for 5 more seconds after SIGTERM, and then waits up to 190 for its calls in flight.
      terminationGracePeriodSeconds: 200
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: celln-authz
          image: celln-authz
          args: [serve, $(SERVICE), --config, /etc/celln-authz/config/config.yaml]
          env:
            - name: SERVICE
              valueFrom:
                fieldRef: {fieldPath: spec.serviceAccountName}
          ports:
            - {name: https, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/celln-authz/config, readOnly: true}
            - {name: secrets, mountPath: /etc/celln-authz/secrets, readOnly: true}
      volumes:
        - name: config
          configMap: {name: config}
        - name: secrets
          secret: {secretName: service, defaultMode: 288} # 0440
