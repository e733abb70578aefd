FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod main.go ./
RUN CGO_ENABLED=0 go build -o /stand-in .

FROM scratch
COPY --from=build /stand-in /
USER 65532:65532
ENTRYPOINT ["/stand-in"]
