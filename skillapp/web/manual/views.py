from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import path

from skillapp.access.actor import Right
from skillapp.web.manual.pages import manual_files, read_page
from skillapp.web.ui.guard import PageRequest, page


@page(Right.FIND, anywhere=True)
def manual(request: PageRequest, address: str = "index") -> HttpResponse:
    if (file := manual_files().get(address)) is None:
        raise Http404
    if file.suffix == ".png":
        return HttpResponse(file.read_bytes(), content_type="image/png")
    return render(request, "manual/page.html", {"manual_page": read_page(file), "is_index": address == "index"})


urlpatterns = [path("manual/", manual, name="manual"), path("manual/<path:address>", manual, name="manual-page")]
