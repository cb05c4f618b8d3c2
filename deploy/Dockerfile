# From the repository's root: docker build -f deploy/Dockerfile -t warren:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN GOOS=linux GOARCH=$TARGETARCH deploy/build.sh /out/warren && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/warren /usr/local/bin/warren
# A new named volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /out/data /var/lib/warren
USER 65532:65532
ENV PATH=/usr/local/bin WARREN_DATA_DIR=/var/lib/warren WARREN_AMQP_ADDR=:5672 WARREN_HTTP_ADDR=:15672
VOLUME /var/lib/warren
EXPOSE 5672 15672
ENTRYPOINT ["warren"]
CMD ["serve"]
