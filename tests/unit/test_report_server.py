"""The server from which Dagster's UI links the reports."""

from starlette.testclient import TestClient

from eanbs_orchestration.dagster.companion import reports_app


def test_a_report_that_is_being_written_asks_for_itself_again(scratch):
    client = TestClient(reports_app(scratch))
    assert client.get("/report.html").status_code == 200
    scratch.report.unlink()
    assert client.get("/report.html").headers["Refresh"]
