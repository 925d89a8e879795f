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
      # Above SHUTDOWN_TIMEOUT.
      terminationGracePeriodSeconds: 30
      containers:
        - name: orders
          image: orders:latest
          imagePullPolicy: IfNotPresent
          ports:
            - { name: http, containerPort: 3000 }
          env:
            - { name: SHUTDOWN_TIMEOUT, value: 25s }
            # Above the readiness probe's period × failure threshold.
            - { name: READINESS_DELAY, value: 5s }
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
          # The listener closes during a restart(), so this must bear with a whole shutdown.
          livenessProbe:
            httpGet: { path: /live, port: http }
            periodSeconds: 10
            failureThreshold: 4
