# From the repository's root: docker build -f sample/Dockerfile -t orders .
FROM node:24-slim
WORKDIR /app

# The sample's own dependencies are the repository's development dependencies.
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json nest-cli.json ./
COPY scripts scripts
COPY src src
COPY sample sample
RUN npm run build && npm run build:sample

ENV NODE_ENV=production HOST=0.0.0.0
USER node
EXPOSE 3000
# Not `npm start`: it runs the script in this image's `sh`, which does not pass SIGTERM on.
CMD ["node", "sample/dist/main.js"]
