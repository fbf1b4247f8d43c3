"""Driving jobs through any client."""


def submit(client, operation, body, name=None, headers=None):
    """The new job's id."""
    reply = client.post(f"/v1/jobs/{operation}", json=body, params={"name": name} if name else None, headers=headers)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


def finished(client, job_id, headers=None):
    job = client.get(f"/v1/jobs/{job_id}?wait=60", headers=headers).json()
    assert job["finished_at"], job
    return job


def run_job(client, operation, body, name=None):
    """Submit a job, and return it once it has succeeded."""
    job = finished(client, submit(client, operation, body, name))
    assert job["status"] == "succeeded", job
    return job
