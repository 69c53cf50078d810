from django.http import HttpResponseBase
from django.urls import path

from skillapp.access.actor import Right
from skillapp.calls.files.download import download
from skillapp.calls.files.reading import get_file
from skillapp.web.ui.guard import PageRequest, page


@page(Right.VIEW, anywhere=True)
def file(request: PageRequest, file_id: str) -> HttpResponseBase:
    return download(request, get_file(file_id, actor=request.actor))


urlpatterns = [path("files/<str:file_id>/", file, name="file")]
