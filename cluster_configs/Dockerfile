# One image for the client, the scheduler and the workers, so that their versions match.
# From the top of the repository: docker build -f cluster_configs/Dockerfile -t gridpeak .
FROM python:3.15-slim

COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
COPY algorithms /src/algorithms
RUN pip install --no-cache-dir "/src[s3,delta,iceberg]" && useradd --create-home --uid 1000 gridpeak
COPY cluster_configs/*.yaml /etc/gridpeak/

USER 1000
WORKDIR /home/gridpeak
CMD ["gridpeak", "--help"]
