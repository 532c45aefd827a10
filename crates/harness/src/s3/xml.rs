//! An XML document as a tree, from a strict parser.

#[derive(Debug)]
pub struct Xml {
    pub name: String,
    pub content: String,
    pub children: Vec<Xml>,
}

impl Xml {
    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        Ok(Self::from_node(roxmltree::Document::parse(str::from_utf8(bytes)?.trim_start())?.root_element()))
    }

    fn from_node(node: roxmltree::Node) -> Self {
        Self {
            name: node.tag_name().name().into(),
            content: node.text().unwrap_or_default().into(),
            children: node.children().filter(roxmltree::Node::is_element).map(Self::from_node).collect(),
        }
    }

    /// The contents of every element at a path below this one, such as `Contents/Key`.
    pub fn texts(&self, path: &str) -> Vec<&str> {
        let mut found = vec![self];
        for name in path.split('/') {
            found = found.iter().flat_map(|xml| &xml.children).filter(|xml| xml.name == name).collect();
        }
        found.iter().map(|xml| xml.content.as_str()).collect()
    }

    pub fn try_text(&self, path: &str) -> Option<&str> {
        self.texts(path).first().copied()
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> &str {
        let Some(text) = self.try_text(path) else { panic!("no {path} in {self:?}") };
        text
    }

    /// One element with this text, for the body of a request.
    pub fn element(name: &str, text: &str) -> String {
        let text =
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;");
        format!("<{name}>{text}</{name}>")
    }
}
