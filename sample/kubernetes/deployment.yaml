apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: orders }
  template:
    metadata:
      labels: { app: orders }
    spec:
      # Above PREDESTROY_TIMEOUT.
      terminationGracePeriodSeconds: 30
      containers:
        - name: orders
          image: orders:latest
          imagePullPolicy: IfNotPresent
          ports:
            - { name: http, containerPort: 3000 }
          env:
            - { name: PREDESTROY_TIMEOUT, value: 25s }
            # Above the readiness probe's period × failure threshold.
            - { name: PREDESTROY_READINESS_DELAY, value: 5s }
          envFrom:
            # DATABASE_URL and REDIS_URL.
            - secretRef: { name: orders }
          startupProbe:
            httpGet: { path: /live, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 1
            failureThreshold: 2
          # The kubelet stops this probe before it sends SIGTERM.
          livenessProbe:
            httpGet: { path: /live, port: http }
