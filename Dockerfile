FROM python:3.13-slim

COPY . /source
RUN pip install --no-cache-dir "/source[avro,confluent,protobuf,serve]" \
    && useradd --create-home --uid 10001 streamlearn \
    && install -d -o streamlearn /data

USER 10001
WORKDIR /data
# Compiles the kernels into this user's cache, so that containers start without that wait.
RUN streamlearn demo > /dev/null

CMD ["streamlearn", "--help"]
