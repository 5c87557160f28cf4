apiVersion: v1
kind: Service
metadata:
  name: hubline-cloud
spec:
  # Hubs pin the cloud's key. Reach it with LoadBalancer here, or with an ingress that passes TLS through.
  type: ClusterIP
  selector:
    app.kubernetes.io/name: hubline-cloud
  ports:
    - name: https
      port: 9090
      targetPort: https
