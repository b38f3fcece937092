import com.mongodb.client.MongoClient;
import com.mongodb.client.MongoClients;
import org.bson.Document;

/** Runs one command, given a URI, a database and the command's JSON, and prints the reply. */
public final class MongoCommand {
    private MongoCommand() {}

    public static void main(String[] args) {
        try (MongoClient client = MongoClients.create(args[0])) {
            System.out.println(client.getDatabase(args[1]).runCommand(Document.parse(args[2])).toJson());
        }
    }
}
