def ask(client, operation, **body):
    reply = client.post(f"/v1/{operation}", json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(client, operation, **body):
    """The problem's code and the pointer to the field at fault."""
    reply = client.post(f"/v1/{operation}", json=body)
    assert reply.status_code == 422, reply.text
    problem = reply.json()
    return problem["code"], problem["errors"][0]["pointer"].removeprefix("#")


def warning_codes(result):
    return [warning["code"] for warning in result["warnings"]]
