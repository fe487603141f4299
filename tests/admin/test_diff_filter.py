from django.template import Context, Template


def test_a_diff_is_coloured_by_line_and_stays_text():
    text = "@@ -1 +1 @@\n same\n-\t<b>old</b>\n+new\u202e\n"

    page = Template("{% load ui %}{{ text|diff }}").render(Context({"text": text}))

    assert '<span class="sd-context"> same\n</span>' in page
    assert '<span class="sd-removed">-\t&lt;b&gt;old&lt;/b&gt;\n</span>' in page
    assert '<span class="sd-added">+new<mark>⟨U+202E⟩</mark>\n</span>' in page
