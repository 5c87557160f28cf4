apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hubline-cloud
spec:
  # Without Kafka and PostgreSQL in cloud.toml, a second replica would be another cloud, with other data and keys.
  replicas: 1
  serviceName: hubline-cloud
  selector:
    matchLabels:
      app.kubernetes.io/name: hubline-cloud
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hubline-cloud
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or each start would open the key files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: cloud
          image: hubline
          ports:
            - name: https
              containerPort: 9090
          # Not /healthz, which fails while Kafka is down: the pods must go on serving tracking then.
          startupProbe:
            httpGet: { scheme: HTTPS, port: https, path: /livez }
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /readyz }
            periodSeconds: 2
            failureThreshold: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /livez }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /var/lib/hubline-cloud }
            - { name: config, mountPath: /etc/hubline/cloud.toml, subPath: cloud.toml, readOnly: true }
            - { name: tls, mountPath: /etc/hubline/tls, readOnly: true }
            - { name: secrets, mountPath: /etc/hubline/secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: hubline-cloud }
        - name: tls
          secret: { secretName: hubline-cloud-tls, optional: true, defaultMode: 0440 }
        - name: secrets
          secret: { secretName: hubline-cloud, optional: true, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        # Block storage: SQLite's locks and shared memory do not work over NFS.
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
